package console

import (
	"net/http"
	"strings"

	"google.golang.org/protobuf/types/known/fieldmaskpb"

	pb "github.com/stipend/stipend/gen/stipend/v1"
)

func (c *console) groups(w http.ResponseWriter, r *http.Request) error {
	d := poolsData{Kind: "group", ID: strings.TrimSpace(r.URL.Query().Get("id"))}
	list, err := c.operator.ListGroups(r.Context(), &pb.ListGroupsRequest{Ids: d.IDs(), WithMembers: true, PageSize: perPage, PageToken: r.URL.Query().Get("page")})
	if err != nil {
		return err
	}
	d.Groups, d.Pager = list.GetGroups(), pagerOf(r, list.GetNextPageToken())
	return c.showPools(w, r, d, &pb.ListPeopleRequest{Group: d.ID})
}

func (c *console) setGroup(r *http.Request) (outcome, error) {
	budget, paths, err := c.readLimits(r.PostForm, "")
	if err != nil {
		return outcome{}, err
	}
	if emptied(r.PostForm, "") {
		return outcome{}, errNoLimit
	}
	name, renamed := edited(r.PostForm, "name")
	if renamed {
		paths = append(paths, "name")
	}
	group := &pb.Group{Id: strings.TrimSpace(r.PostForm.Get("pool")), Name: name, Budget: budget}
	now, err := c.operator.ListGroups(r.Context(), &pb.ListGroupsRequest{Ids: []string{group.GetId()}})
	if err != nil {
		return outcome{}, err
	}
	return savePool(r, "group", len(now.GetGroups()) > 0, paths, func(mask *fieldmaskpb.FieldMask) error {
		_, err := c.operator.SetGroup(r.Context(), &pb.SetGroupRequest{Group: group, UpdateMask: mask})
		return err
	})
}

func (c *console) addToGroup(r *http.Request) (outcome, error) {
	return c.addToPool(r, "group", func(id string, subjects []string) error {
		_, err := c.operator.AssignGroup(r.Context(), &pb.AssignGroupRequest{Group: id, Subjects: subjects})
		return err
	})
}

func (c *console) deleteGroup(r *http.Request) (outcome, error) {
	_, err := c.operator.DeleteGroup(r.Context(), &pb.DeleteGroupRequest{Id: r.PostForm.Get("pool")})
	return outcome{Location: home + "groups", Message: "The group is deleted."}, err
}
